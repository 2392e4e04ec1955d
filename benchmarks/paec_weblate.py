"""A real Weblate against a running server: its machinery classes, its glossary and its webhook.

    python benchmarks/paec_weblate.py URL KEY SECRET CATALOG [--language de] [--strings 40]

Run it with Weblate's Python and DJANGO_SETTINGS_MODULE, on a migrated scratch database, with eager
Celery tasks and the server's host in WEBHOOK_PRIVATE_ALLOWLIST. KEY needs the scope `translate`,
and SECRET `write`. CATALOG is a PO file. It adds a project to Weblate, and segments to the store.
"""

import argparse
import json
import uuid
from pathlib import Path

import django

django.setup()

from translate.storage.pypo import pofile  # noqa: E402
from weblate.addons.webhooks import WebhookAddon  # noqa: E402
from weblate.auth.models import User  # noqa: E402
from weblate.checks.format import CFormatCheck  # noqa: E402
from weblate.machinery.deepl import DeepLTranslation  # noqa: E402
from weblate.machinery.libretranslate import LibreTranslateTranslation  # noqa: E402
from weblate.trans.actions import ActionEvents  # noqa: E402
from weblate.trans.models import Component, Project, Translation  # noqa: E402
from weblate.utils.state import STATE_APPROVED  # noqa: E402
from weblate.vcs.git import LocalRepository  # noqa: E402

TERM = "harbour", "Portus"
WITH_TERM = "The harbour is empty."
APPROVED = {
    ("Moor the %s boat",): ["Das Boot %s vertäuen"],
    ("%d moored boat", "%d moored boats"): ["%d vertäutes Boot", "%d vertäute Boote"],
}


def imported(catalog: Path, language: str, count: int) -> Translation:
    """A project with reviews, and with untranslated strings from all over the catalog."""
    units = [unit for unit in pofile.parsefile(str(catalog)).units if unit.istranslatable()]
    sources = [str(unit.source) for unit in units[:: len(units) // count][:count]]
    store = pofile()
    store.updateheader(add=True, Language=language, Plural_Forms="nplurals=2; plural=n != 1;")
    for source in [*dict.fromkeys(sources), WITH_TERM, *APPROVED]:
        unit = store.addsourceunit(source if isinstance(source, str) else list(source))
        unit.target = ["", ""] if unit.hasplural() else ""
        unit.settypecomment("c-format", "%" in str(unit.source))
    slug = uuid.uuid4().hex[:8]
    project = Project.objects.create(name=slug, slug=slug, translation_review=True)
    files = {"file_format": "po", "filemask": "*.po", "vcs": "local", "repo": "local:"}
    component = Component(project=project, name="app", slug="app", new_lang="none", **files)
    LocalRepository.from_files(component.full_path, {f"{language}.po": bytes(store)})
    component.save()
    return component.translation_set.get(language__code=language)


def add_term(translation: Translation, user: User) -> None:
    project = Project.objects.get(pk=translation.component.project.pk)
    glossary = project.glossaries[0].translation_set.get(language=translation.language)
    glossary.add_unit(None, "", *TERM, author=user)


def machinery(kind: type, settings: dict[str, str], translation: Translation) -> None:
    """As when it is installed, and then as automatic translation uses it."""
    service = kind(settings)
    service.validate_settings()
    units = list(Translation.objects.get(pk=translation.pk).unit_set.order_by("position"))
    service.batch_translate(units)
    texts = [unit.machinery["translation"] for unit in units]
    broken = sum(
        bool(CFormatCheck().check_target(unit.get_source_plurals(), own, unit))
        for unit, own in zip(units, texts, strict=True)
    )
    for unit, own in zip(units, texts, strict=True):
        print(f"  {unit.get_source_plurals()} → {own}")
    has_term = any(TERM[1] in own[0] for own in texts)
    print(
        f"{kind.name}: {sum(map(all, texts))} of {len(units)} strings translated, {broken} fail "
        f"Weblate's format check; the glossary's term is {'used' if has_term else 'not used'}."
    )


def approvals(settings: dict[str, str], secret: str, translation: Translation, user: User) -> None:
    hook = {"webhook_url": f"{settings['url']}/weblate", "secret": secret}
    hook |= {"events": [str(ActionEvents.APPROVE.value)], "event_filter": "custom"}
    addon = WebhookAddon.create(component=translation.component, configuration=hook)
    units = Translation.objects.get(pk=translation.pk).unit_set
    for sources, targets in APPROVED.items():
        units.get(source__startswith=sources[0]).translate(user, targets, STATE_APPROVED)
    for activity in addon.instance.addonactivitylog_set.all():
        print(f"  {json.dumps(activity.details, ensure_ascii=False)[:900]}")
    service, language = LibreTranslateTranslation(settings), translation.language.code
    found = [service.download_translated_texts("en", language, list(own)) for own in APPROVED]
    taken = sum(a == b for a, b in zip(found, APPROVED.values(), strict=True))
    print(f"Webhook: {taken} of {len(APPROVED)} approved translations come back from the memory.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("url", "key", "secret"):
        parser.add_argument(name)
    parser.add_argument("catalog", type=Path)
    parser.add_argument("--language", default="de")
    parser.add_argument("--strings", type=int, default=40)
    parser.add_argument("--timeout", type=float, help="seconds, in place of Weblate's own")
    arguments = parser.parse_args()
    user = User.objects.get_or_create(username="reviewer", defaults={"is_superuser": True})[0]
    translation = imported(arguments.catalog, arguments.language, arguments.strings)
    add_term(translation, user)
    settings = {"url": arguments.url, "key": arguments.key}
    for kind in (LibreTranslateTranslation, DeepLTranslation):
        kind.request_timeout = arguments.timeout or kind.request_timeout
        machinery(kind, settings, translation)
    approvals(settings, arguments.secret, translation, user)


if __name__ == "__main__":
    main()
