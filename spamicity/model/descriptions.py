"""Describe features and reasons in words, for readers who do not know the columns' names."""

from spamicity.verdicts import Reason

_TOPS = (100, 200, 500, 1000)

_PAGE_STATISTICS = {
    "words": "number of words",
    "title_words": "number of words in the title",
    "word_length": "length of the average word",
    "anchor_fraction": "share of words that are inside links",
    "visible_fraction": "share of the HTML that is visible text",
    "compression_rate": "repetitiveness (compression rate) of the text",
    "trigram_entropy": "variety (entropy) of three-word phrases",
    "trigram_likelihood": "rarity of three-word phrases",
    "links": "number of links",
    "external_links": "number of links to other sites",
    "external_hosts": "number of other sites linked to",
    "meta_words": "number of words in the description and keywords",
    "capitalized_fraction": "share of words that start with a capital",
    "upper_case_fraction": "share of words that are all capitals",
    "number_fraction": "share of words that are numbers",
    "comma_rate": "number of commas per word",
    "sentence_rate": "number of sentences per word",
    "symbol_rate": "number of symbols per word",
    "distinct_fraction": "share of words that are not repeats",
    "top_term_fraction": "share of the text that is its commonest word",
    "external_frames": "number of frames from other sites",
    "external_scripts": "number of scripts from other sites",
    "redirects_away": "use of a redirect to another site",
    "truncated": "presence of more HTML than is read",
}
_PAGE_SUMMARIES = {
    "home": "the {} on the home page",
    "mean": "the {} on an average page",
    "std": "the spread between pages in the {}",
}
_HOST_STATISTICS = {
    "page_count": "the number of pages crawled",
    "redirect_count": "the number of addresses that redirect",
    "name_length": "the length of the host name",
    "name_labels": "the number of parts in the host name",
    "name_digits": "the number of digits in the host name",
    "name_hyphens": "the number of hyphens in the host name",
    "name_has_www": "whether the host name starts with www",
    "name_has_port": "whether the host has a port of its own",
    "name_is_address": "whether the host is an IP address",
}

_WEBSPAM_PAGE_STATISTICS = (
    *(_PAGE_STATISTICS[name] for name in ("words", "title_words", "word_length")),
    *(_PAGE_STATISTICS[name] for name in ("anchor_fraction", "visible_fraction")),
    _PAGE_STATISTICS["compression_rate"],
    *(f"share of words that are among the crawl's {top:,} commonest" for top in _TOPS),
    *(f"use of the crawl's {top:,} commonest words" for top in _TOPS),
    *(f"share of words that are among the {top:,} most searched for" for top in _TOPS),
    *(f"use of the {top:,} words most searched for" for top in _TOPS),
    *(_PAGE_STATISTICS[name] for name in ("trigram_entropy", "trigram_likelihood")),
)
"""In the order of the columns, which are numbered on through the four summaries."""
_WEBSPAM_SUMMARIES = {
    "HST": _PAGE_SUMMARIES["home"],
    "HMG": "the {} on the page with the highest PageRank",
    "AVG": _PAGE_SUMMARIES["mean"],
    "STD": _PAGE_SUMMARIES["std"],
}
_WEBSPAM_LINK_STATISTICS = {
    "assortativity": "the number of links of {}, relative to the pages linked with it",
    "avgin_of_out": "the average number of links into the pages that {} links to",
    "avgout_of_in": "the average number of links out of the pages that link to {}",
    "indegree": "the number of links to {}",
    "outdegree": "the number of links from {}",
    "pagerank": "the PageRank of {}",
    "prsigma": "the spread in PageRank of the pages that link to {}",
    "reciprocity": "the share of links from {} that are returned",
    "trustrank": "the trust (TrustRank) that reaches {} from known good sites",
    "siteneighbors_1": "the number of sites that link to {}",
    **{f"siteneighbors_{n}": f"the number of sites within {n} links of {{}}" for n in (2, 3, 4)},
    **{f"neighbors_{n}": f"the number of pages within {n} links of {{}}" for n in (2, 3, 4)},
    **{
        f"truncatedpagerank_{n}": f"the PageRank that reaches {{}} from {n + 1} or more links away"
        for n in (1, 2, 3, 4)
    },
}
_WEBSPAM_PAGES = {"hp": "the home page", "mp": "the page with the highest PageRank"}
_WEBSPAM_HOST_STATISTICS = {
    "eq_hp_mp": "whether the home page has the site's highest PageRank",
    "number_of_pages": _HOST_STATISTICS["page_count"],
    "length_of_hostname": _HOST_STATISTICS["name_length"],
}

_TERMS = {
    "text": 'the word "{}" in the text',
    "head": 'the word "{}" in the title or description',
    "link": "a link to {}",
    "markup": "the style of the HTML and punctuation",
}
"""By the field of a term, whose name is written as in `text: casino`."""


def _all_descriptions() -> dict[str, str]:
    descriptions = _HOST_STATISTICS | _WEBSPAM_HOST_STATISTICS
    for prefix, summary in _PAGE_SUMMARIES.items():
        for name, statistic in _PAGE_STATISTICS.items():
            descriptions[f"{prefix}_{name}"] = summary.format(statistic)
    for place, (prefix, summary) in enumerate(_WEBSPAM_SUMMARIES.items()):
        first = 1 + place * len(_WEBSPAM_PAGE_STATISTICS)
        for number, statistic in enumerate(_WEBSPAM_PAGE_STATISTICS, start=first):
            descriptions[f"{prefix}_{number}"] = summary.format(statistic)
    for suffix, page in _WEBSPAM_PAGES.items():
        for name, statistic in _WEBSPAM_LINK_STATISTICS.items():
            descriptions[f"{name}_{suffix}"] = statistic.format(page)
    return descriptions


_DESCRIPTIONS = _all_descriptions()


def describe_feature(name: str) -> str | None:
    """Say what a column or a term stands for, or return None for a column of the user's own."""
    field, _, term = name.partition(": ")
    if term and field in _TERMS:
        return _TERMS[field].format(term)
    return _DESCRIPTIONS.get(name)


def describe_reason(reason: Reason) -> str:
    """Write a reason as one sentence of plain text. It may quote a page, so escape it in HTML."""
    subject = describe_feature(reason.feature) or f'the feature "{reason.feature}"'
    field, _, term = reason.feature.partition(": ")
    if not (term and field in _TERMS):
        subject += f" ({_value_in_words(reason.value, subject.startswith('whether'))})"
    direction = "towards" if reason.contribution > 0 else "away from"
    return f"{subject[0].upper()}{subject[1:]} points {direction} spam."


def _value_in_words(value: float | None, is_yes_or_no: bool) -> str:
    if value is None:
        return "not known"
    if is_yes_or_no:
        return "yes" if value else "no"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
