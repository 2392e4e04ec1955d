"""Translate with a frozen model and a translation memory."""
