"""An MkDocs hook that adds the example specs to the site, since they lie outside its folder."""

from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]


def on_files(files, config):
    for path in [
        *ROOT.glob("specs/*.yaml"),
        *ROOT.glob("examples/*.yaml"),
        *ROOT.glob("examples/*.ipynb"),
    ]:
        place = path.relative_to(ROOT).as_posix()
        files.append(File.generated(config, place, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace("](../../", "](../")
