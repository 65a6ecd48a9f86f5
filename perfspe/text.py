"""Makes text from a capture safe to show."""

_UNPRINTABLE = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))} | {
    code: f"\\u{code:04x}" for code in (*range(0x2028, 0x202F), *range(0x2066, 0x206A))
}


def printable(raw: bytes) -> str:
    """Decodes a name, spelling out invalid UTF-8, control characters and direction overrides."""
    text = raw.decode(errors="backslashreplace")
    return text if text.isprintable() else text.translate(_UNPRINTABLE)


def printable_text(text: str) -> str:
    """The same for text that may hold a path or an argument, whatever the locale can spell."""
    return printable(text.encode(errors="surrogateescape"))
