"""Help a person to label a crawl: choose the hosts to ask about, show them, and keep the answers.

`crawl` reads a bounded part of the table, `ranking` learns from the answers, and `session` holds
the queues. `web` and `cards` show them as a page and as CSV.
"""
