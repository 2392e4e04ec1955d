"""DeepL's API: `translation` of text, HTML and `xml`, its languages, and `glossaries`."""
