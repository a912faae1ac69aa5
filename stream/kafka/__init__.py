"""Connect to Kafka, make and check topics, and read and write them."""
