"""A compiled pass over HTML that finds the text and links which a browser would show.

It follows the HTML Standard's tokenizer, and as much of its tree construction as decides what is
text. No tree is built: that is slower, and a few kilobytes of unclosed tags can take gigabytes.
"""
