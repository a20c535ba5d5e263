import re
import runpy
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]


def test_the_settings_reference_is_current():
    writer = runpy.run_path(str(CHECKOUT / "docs/write_settings.py"))
    assert writer["PAGE"].read_text(encoding="utf-8") == writer["page"](), "run `make docs`"


def test_every_link_between_pages_leads_somewhere():
    for page in [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
