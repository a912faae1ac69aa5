"""Crawl some sites with Scrapy through a proxy, and print its statistics as JSON.

Arguments: the proxy's URL, the seconds between two requests to a site, and the sites.
"""

import json
import sys

from scrapy import Request, Spider
from scrapy.crawler import CrawlerProcess

proxy, delay, *hosts = sys.argv[1:]


class Sites(Spider):
    """It reads each site's pages one after another, and follows no link to another site."""

    name = "sites"

    async def start(self):
        for host in hosts:
            yield Request(f"http://{host}/start", meta={"proxy": proxy})

    def parse(self, response):
        paths = ["/", *response.css("nav a::attr(href)").getall()[1:]]
        here = [response.urljoin(path) for path in paths].index(response.url)
        for path in paths[here + 1 : here + 2]:
            yield response.follow(path, meta={"proxy": proxy})


process = CrawlerProcess(
    {
        "ADDONS": {"stream.scrapy.Spamicity": 0},
        "DOWNLOAD_DELAY": float(delay),
        "TELNETCONSOLE_ENABLED": False,
        "REMOTE_CONTROL_ENABLED": False,
        "ROBOTSTXT_OBEY": False,
        "LOG_LEVEL": "WARNING",
    }
)
crawler = process.create_crawler(Sites)
process.crawl(crawler)
process.start()
print(json.dumps(crawler.stats.get_stats(), default=str))
