"""Detection of encodings, within a source and from one extract to the next."""

import pytest

RUSSIAN_ITEMS = ["Чай", "Яблоки", "Свёкла", "Хлеб"]


def format_events(items, user=1):
    return "user_id,item_id\n" + "".join(f"{user},{item}\n" for item in items)


def list_items(intake):
    return {item for (item,) in intake.events("item_id")}


@pytest.mark.parametrize(
    ("encoding", "items"),
    [
        ("cp1251", RUSSIAN_ITEMS),
        ("gb18030", ["绿茶", "面包", "苹果"]),
        ("cp932", ["りんご", "お茶", "東京"]),
        ("cp1252", ["Amélie", "Señor Müller", "Ærø"]),
        ("utf-8", ["<meta charset=windows-1251>Café"]),
        ("utf-8-sig", RUSSIAN_ITEMS),
        ("utf-16", RUSSIAN_ITEMS),
    ],
)
def test_ids_are_decoded_as_written(intake, encoding, items):
    intake.write("events.csv", format_events(items).encode(encoding))
    intake.run()
    assert list_items(intake) == set(items)


def test_sparse_non_ascii_text_late_in_a_large_file(intake):
    padding = ["x" * 200] * 6000
    items = [*padding, "Я", *padding, *RUSSIAN_ITEMS]
    intake.write("events.csv", format_events(items).encode("cp1251"))
    intake.run()
    assert list_items(intake) == set(items)


@pytest.mark.parametrize("is_second_extract", [False, True])
def test_a_short_file_takes_the_encoding_of_the_source(intake, is_second_extract):
    first_path = intake.write("events_1.csv", format_events(RUSSIAN_ITEMS).encode("cp1251"))
    if is_second_extract:
        intake.run()
        first_path.unlink()
    # On its own, this file is detected as Windows-1252.
    intake.write("events_2.csv", format_events(["Щи"], user=2).encode("cp1251"))
    intake.write("events_3.csv", format_events(["Квас"], user=3).encode("utf-8"))
    intake.run()
    assert list_items(intake) == {*RUSSIAN_ITEMS, "Щи", "Квас"}


def test_ids_stored_with_another_encoding_stop_the_extract(intake):
    content = format_events(RUSSIAN_ITEMS).encode("cp1251")
    intake.write("events.csv", content.decode("cp1252"))
    intake.run()
    manifest = intake.lake.manifest
    manifest.files[0].encoding = None  # as in formats 1 and 2
    manifest.commit(intake.lake.directory)
    intake.write("events.csv", content + b"2,7\n")
    assert "earlier runs decoded the same ids as cp1252" in intake.refusal()
    assert intake.run(full_refresh=True).events == 5
    assert list_items(intake) == {*RUSSIAN_ITEMS, "7"}
