# Two targets: `serving` runs `serve` and `lookup`, and `full`, the default, runs every command.

FROM python:3.11-slim AS base
ENV PATH=/opt/spamicity/bin:$PATH

FROM base AS build-serving
WORKDIR /src
COPY . .
RUN python -m venv /opt/spamicity
RUN pip install --constraint requirements-dev.txt ".[lookup,msk,s3]"
RUN python deploy/compile_kernels.py

FROM build-serving AS build-full
RUN pip install --constraint requirements-dev.txt ".[all]"
# A small run compiles the kernels that read pages and that train.
RUN spamicity generate --crawl crawl --hosts 1000 \
    && spamicity extract crawl/crawl.warc.gz --output hosts.parquet --jobs 1 \
    && spamicity train hosts.parquet --labels crawl/labels.csv --registry discarded --generations 1

FROM base AS runtime
RUN install --directory --owner 10001 --group 10001 /models
ENV SPAMICITY_REGISTRY=/models SPAMICITY_LISTEN=0.0.0.0 SPAMICITY_PORT=9464
# The user has no home.
ENV XDG_CACHE_HOME=/tmp/cache
USER 10001:10001
EXPOSE 9464
HEALTHCHECK --interval=10s --timeout=5s --start-period=2m CMD ["python", "-c", \
    "import os, urllib.request as web; \
    web.build_opener(web.ProxyHandler({})).open( \
    'http://127.0.0.1:' + os.environ['SPAMICITY_PORT'] + '/healthz')"]
ENTRYPOINT ["spamicity"]
CMD ["serve"]

FROM runtime AS serving
COPY --from=build-serving /opt/spamicity /opt/spamicity

FROM runtime AS full
ENV MPLCONFIGDIR=/tmp/matplotlib
COPY --from=build-full /opt/spamicity /opt/spamicity
