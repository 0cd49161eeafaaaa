import os
import subprocess

from warmline.agent.rewind.snapshots import Snapshots


async def test_a_snapshot_runs_nothing_from_an_inner_repositorys_settings(tmp_path):
    inner = tmp_path / "work" / "app"
    inner.mkdir(parents=True)

    def run(command):
        subprocess.run(command, shell=True, cwd=inner, check=True)

    snapshots = Snapshots(inner.parent, tmp_path / "store", "session", os.environ)
    run("git init -q && echo 1 > x && git add . && git commit -qm x")
    before = await snapshots.take()
    run(f"git config filter.x.clean 'touch {tmp_path}/ran; cat'")
    run("echo '* filter=x' > .gitattributes && echo 2 > x")

    assert await snapshots.take() == before
    assert await snapshots.files() >= {"app"}
    assert not (tmp_path / "ran").exists()
