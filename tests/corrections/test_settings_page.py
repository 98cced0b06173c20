from support.programs import ROOT, run


def test_the_settings_page_is_current():
    assert (ROOT / "docs" / "settings.md").read_text() == run("settings-page").stdout
