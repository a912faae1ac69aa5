"""From WARC files and their relatives to host records, on one machine or on a cluster.

One archive is read by `compression`, `records` and `captures`, in that order. `extraction` runs
the `steps` over a whole crawl, and the steps pass their results to each other in `parts`.
"""
