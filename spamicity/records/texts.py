"""The fields of a host record that hold text, beside its numeric features.

`terms` is what the host's pages say, as tokens with spaces between them. A token that ends in a
colon names the field of the tokens after it:

    head: cheap pills text: buy cheap pills now link: example.com

The other fields are evidence for people, and no model reads them. `addresses` holds a few URLs,
with spaces between them. In a table, each field is a column of the same name.
"""

TERMS = "terms"
EVIDENCE_FIELDS = ("title", "snippet", "addresses")
TEXT_FIELDS = (TERMS, *EVIDENCE_FIELDS)
