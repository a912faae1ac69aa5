"""Kafka's wire format. Only this package may use the private names of aiokafka."""
