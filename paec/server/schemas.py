"""The fields of the requests that read and change the memory and its terms."""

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
_Id = Annotated[int, Field(ge=1, lt=2**53)]
_Limit = Annotated[int, Field(ge=1, le=limits.SEGMENTS)]
_Plural = Annotated[int, Field(ge=0, le=99, description="The plural form, from 0.")]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt context would change other segments


class Explained(_Strict):
    q: _Text
    context: _AnyText | None = None


class Correction(_Strict):
    source: _Text
    target: _Text
    context: _AnyText | None = None
    plural: _Plural | None = None


class Addition(_Strict):
    """The fields of a single segment may stand in the place of `segments`."""

    segments: list[Correction] = Field(min_length=1)
    restore: bool = Field(False, description="Also add those that were once removed.")
    force: bool = Field(False, description="Also add those that fail the checks.")
    learn: bool = Field(True, description="Learn terms from them.")

    @model_validator(mode="before")
    @classmethod
    def _listed(cls, fields: dict[str, Any]) -> dict[str, Any]:
        if "segments" not in fields:
            flags: dict[str, Any] = {
                n: fields.pop(n) for n in ("restore", "force", "learn") if n in fields
            }
            return {**flags, "segments": [fields]}
        if isinstance(fields["segments"], list):
            limits.require_within(limits.SEGMENTS, len(fields["segments"]), "segments")
        return fields


class Removal(_Strict):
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


class Undo(_Strict):
    change: _Id = Field(description="Required, as the latest change may be another client's.")
    source: _Text | None = Field(None, description="Take back only this source's part of it.")


class Search(_Strict):
    q: _AnyText = Field("", description="Literal text, in any case. Empty finds every segment.")
    limit: _Limit = 20
    offset: int = Field(0, ge=0, lt=2**53)


class History(_Strict):
    source: _Text
    context: _AnyText | None = Field(None, description='All by default; "" is no context.')
    plural: _Plural | None = None


class TermList(_Strict):
    all: bool = Field(False, description="Also those that are not in use.")


class TermSource(_Strict):
    source: _Text


class NamedTerm(TermSource):
    target: _AnyText | None = None


class Changes(_Strict):
    limit: _Limit = 20
    before: _Id | None = Field(None, description="Only changes older than the one with this id.")
