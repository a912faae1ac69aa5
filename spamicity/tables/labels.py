from spamicity.tables.spellings import SPAM_WORDS


def is_spam_word(cell: str) -> bool:
    return cell.strip().casefold() in SPAM_WORDS
