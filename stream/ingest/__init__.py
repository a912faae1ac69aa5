"""`ingest`: pages on a Kafka topic become host records on the service's input topic.

pages --documents, summarizer--> summaries, keyed by host --hosts--> records
"""
