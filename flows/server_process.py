"""The private Prefect server, run as a script: `server_process.py SOCKET_DESCRIPTOR lean|full`.

It serves until its standard input closes, which also happens when its parent is killed, and then
removes its Prefect home.
"""

import asyncio
import gc
import os
import signal
import socket
import sys
import threading
from pathlib import Path
from typing import Any

USED_ROUTERS = ("/flows", "/flow_runs", "/admin", "/artifacts")


async def serve_full(listener: socket.socket) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    await uvicorn.Server(
        uvicorn.Config(create_app(), log_config=None, timeout_keep_alive=60)
    ).serve([listener])


async def serve_lean(listener: socket.socket) -> None:
    gc.disable()  # these imports make many objects and little garbage
    import uvicorn

    try:
        app = await create_lean_app()
    except Exception:  # it relies on Prefect's internals, which a new version may have moved
        for file in Path(os.environ["PREFECT_HOME"]).glob("prefect.db*"):
            file.unlink()
        os.execv(sys.executable, [*sys.orig_argv[:-1], "full"])
    # Without its lifespan the app starts no background service; running a flow needs none.
    # Idle connections outlast the client's 25 s, so that it never sends on one as it closes.
    config = uvicorn.Config(app, lifespan="off", log_config=None, timeout_keep_alive=60)
    gc.freeze()
    gc.enable()
    await uvicorn.Server(config).serve([listener])


async def create_lean_app() -> Any:
    from prefect.server.api import server as api
    from prefect.server.database import provide_database_interface
    from sqlalchemy.schema import CreateIndex, CreateTable

    # The database lasts one run, so it needs the tables but not the history of migrations.
    database = provide_database_interface()
    async with (await database.engine()).begin() as connection:
        for table in database.Base.metadata.tables.values():
            await connection.execute(CreateTable(table))
            for index in table.indexes:  # Prefect declares one twice, which fails `create_all`
                await connection.execute(CreateIndex(index, if_not_exists=True))

    # A router is built when a request first gets that far, so the unused ones go last.
    routers = sorted(api.API_ROUTERS, key=lambda router: router.prefix not in USED_ROUTERS)
    api.API_ROUTERS = tuple(routers)  # type: ignore[assignment]
    return api.create_app(ephemeral=True)


def serve_or_explain(listener: socket.socket) -> None:
    with listener:  # the parent reads the log once the socket closes
        try:
            asyncio.run((serve_full if sys.argv[2] == "full" else serve_lean)(listener))
        except BaseException as error:
            print(repr(error), flush=True)


def main() -> None:
    # A service manager signals every process at once, and the parent has its flow run to close.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    listener = socket.socket(fileno=int(sys.argv[1]))
    threading.Thread(target=serve_or_explain, args=[listener], daemon=True).start()
    sys.stdin.buffer.read()
    # Replacing the process ends the other threads first, so none writes to the home again.
    remove = "import shutil, sys; shutil.rmtree(sys.argv[1], ignore_errors=True)"
    os.execv(sys.executable, [sys.executable, "-I", "-c", remove, os.environ["PREFECT_HOME"]])


if __name__ == "__main__":
    main()
