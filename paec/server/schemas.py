"""The fields of the requests that read and change a store."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from paec.server import limits


def _checked(text: str) -> str:
    limits.require_within(limits.SEGMENT_CHARACTERS, len(text), "characters in one text")
    if not text.strip():
        raise ValueError("it is blank")
    return text


_Text = Annotated[str, AfterValidator(_checked)]
_AnyText = Annotated[str, Field(max_length=limits.SEGMENT_CHARACTERS)]
LanguageCode = Annotated[str, Field(max_length=64)]
_Id = Annotated[int, Field(ge=1, lt=2**53)]
_Limit = Annotated[int, Field(ge=1, le=limits.SEGMENTS)]
_Plural = Annotated[int, Field(ge=0, le=99, description="The plural form, from 0.")]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt context would change other segments


class OfStore(_Strict):
    """With several stores, as many of the two as single one out."""

    source_language: LanguageCode | None = None
    target_language: LanguageCode | None = None

    @property
    def languages(self) -> tuple[str | None, str | None]:
        return self.source_language or None, self.target_language or None


class Loose(BaseModel):
    """A request of another server's API. Its clients send fields that they have no value for."""

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        for name in ("q", "text"):
            if isinstance(texts := fields.get(name), list):
                limits.require_within(limits.TEXTS, len(texts), f"texts in {name}")
        return {name: value for name, value in fields.items() if value not in (None, "", [])}


class Explained(OfStore):
    q: _Text
    context: _AnyText | None = None


class Correction(_Strict):
    source: _Text
    target: _Text
    context: _AnyText | None = None
    plural: _Plural | None = None


class Addition(OfStore):
    """The fields of a single segment may stand in the place of `segments`."""

    segments: list[Correction] = Field(min_length=1)
    restore: bool = Field(False, description="Also add those that were once removed.")
    force: bool = Field(False, description="Also add those that fail the checks.")
    learn: bool = Field(True, description="Learn terms from them.")

    @model_validator(mode="before")
    @classmethod
    def _listed(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if "segments" not in fields:
            flags: dict[str, Any] = {n: fields.pop(n) for n in cls.model_fields if n in fields}
            return {**flags, "segments": [fields]}
        if isinstance(fields["segments"], list):
            limits.require_within(limits.SEGMENTS, len(fields["segments"]), "segments")
        return fields


class Removal(OfStore):
    """The segments that fit all of the fields that are given."""

    id: _Id | Annotated[list[_Id], Field(max_length=limits.SEGMENTS)] | None = None
    source: _Text | None = None
    target: _Text | None = None
    context: _AnyText | None = None

    @model_validator(mode="after")
    def _names_segments(self) -> "Removal":
        if self.id == [] or not (self.id or self.source or self.target):
            raise ValueError("give id, source or target")
        return self


class Undo(OfStore):
    change: _Id = Field(description="Required, as the latest change may be another client's.")
    source: _Text | None = Field(None, description="Take back only this source's part of it.")


class Search(OfStore):
    q: _AnyText = Field("", description="Literal text, in any case. Empty finds every segment.")
    limit: _Limit = 20
    offset: int = Field(0, ge=0, lt=2**53)


class History(OfStore):
    source: _Text
    context: _AnyText | None = Field(None, description='All by default; "" is no context.')
    plural: _Plural | None = None


class TermList(OfStore):
    all: bool = Field(False, description="Also those that are not in use.")


class TermSource(OfStore):
    source: _Text


class NamedTerm(TermSource):
    target: _AnyText | None = None


class Suggested(Loose):
    q: _Text
    s: _Text = Field(description="The translation of `q` that is suggested.")
    source: LanguageCode
    target: LanguageCode
    context: _AnyText | None = None


class SuggestionList(OfStore):
    limit: _Limit = 20
    offset: int = Field(0, ge=0, lt=2**53)


class Rejection(OfStore):
    id: _Id


class Approval(Rejection):
    target: _Text | None = Field(None, description="Store this in place of what was suggested.")
    force: bool = Field(False, description="Even if it fails the checks.")


class Changes(OfStore):
    limit: _Limit = 20
    before: _Id | None = Field(None, description="Only changes older than the one with this id.")
