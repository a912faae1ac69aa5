"""From WARC files to one row of features a host. Nothing here touches the network."""
