"""Downloading one conda-forge package. The programs that we use link no conda library, so nothing is solved."""

import shutil
from collections.abc import Callable
from pathlib import Path

import rattler
from rattler.install import InstallerReporter

from hostplane import files
from hostplane.errors import HostplaneError

_ADVICE = "To supply the programs yourself, put them in a folder and name it in HOSTPLANE_PROGRAMS."


class _Reporter(InstallerReporter):  # the inherited hooks do nothing
    def __init__(self, report: Callable[[int], None]) -> None:
        self._report = report

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._report(progress)


async def fetch(name: str, version: str, folder: Path, progress: Callable[[str, int, int], None] | None) -> None:
    """Make `folder` hold the package. It appears whole, however many processes try and whichever are killed."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    async with files.locked(folder.with_name(f".{folder.name}.lock")):
        if folder.exists():
            return
        scratch = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            await _install(name, version, scratch, progress or (lambda *_: None))
            for program in (scratch / "prefix" / "bin").iterdir():
                files.flush(program)
            (scratch / "prefix").rename(folder)
        except HostplaneError:
            raise
        except Exception as error:  # rattler's errors share no base class
            cause = str(error).strip().splitlines()[-1].strip()
            raise HostplaneError(f"cannot fetch {name} {version} from conda-forge: {cause}. {_ADVICE}") from error
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


async def _install(name: str, version: str, scratch: Path, progress: Callable[[str, int, int], None]) -> None:
    platform = rattler.Subdir.current()
    gateway = rattler.Gateway(cache_dir=scratch.parent / ".index")
    found = await gateway.query(["conda-forge"], [platform], [name], recursive=False)
    records = [record for subdir in found for record in subdir]
    matching = [record for record in records if str(record.version) == version]
    if not matching:
        minor = version.rpartition(".")[0]
        others = sorted({str(each.version) for each in records if str(each.version).startswith(f"{minor}.")})
        offer = f" (it has {', '.join(others)})" if others else ""
        raise HostplaneError(f"conda-forge has no {name} {version} for {platform}{offer}. {_ADVICE}")
    record = max(matching, key=lambda each: each.build_number)
    reporter = _Reporter(lambda done: progress(f"{name} {version}", done, record.size or done))  # type: ignore[abstract]
    await rattler.install(
        [record],
        scratch / "prefix",
        cache_dir=scratch / "packages",
        execute_link_scripts=False,
        show_progress=False,
        reporter=reporter,
    )
