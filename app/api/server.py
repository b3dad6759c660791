"""The process around the application: its socket, its log and its signals."""

import asyncio
import gc
import ipaddress
import logging
import math
import signal
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

from app.api.application import create_app
from app.api.service import open_service
from app.api.settings import ServerSettings
from app.engine.settings import EngineSettings
from app.errors import UserError

logger = logging.getLogger(__name__)

KEEP_ALIVE = 75  # Seconds. Longer than clients and proxies keep a connection, so they close first.


def run(engine: EngineSettings, settings: ServerSettings) -> None:
    """Serves until SIGTERM or SIGINT, and then until the running requests have finished."""
    with bind(settings) as listener:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # Until there is a probe to reload.
        logging.getLogger("app").setLevel(logging.INFO)
        host, port = listener.getsockname()[:2]
        warn_if_open(host, settings)
        app = create_app(open_service(engine, settings))
        gc.freeze()  # A full collection over torch and transformers would pause every request.
        server = build_server(app, settings)
        # uvicorn raises these again once it has drained. Handled, they leave the exit status 0.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, server.handle_exit)
        with _explained(settings):
            listener.listen()
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        asyncio.run(_serve(server, listener, app, url))


def bind(settings: ServerSettings) -> socket.socket:
    """Takes the port without listening yet, so connections are refused until the model is up."""
    with _explained(settings):
        addresses = socket.getaddrinfo(settings.host, settings.port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(addresses, key=lambda each: each[0])  # IPv4 first.
        listener = socket.socket(family, kind, protocol)
        try:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if sys.platform == "linux":  # Drops a client that never reads what it was sent.
                patience = math.ceil(settings.request_timeout + KEEP_ALIVE) * 1000
                listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, patience)
            listener.bind(address)
        except OSError:
            listener.close()
            raise
    return listener


def build_server(app: FastAPI, settings: ServerSettings) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE,
        timeout_graceful_shutdown=math.ceil(settings.request_timeout) + 2,
    )
    return uvicorn.Server(config)


async def _serve(server: uvicorn.Server, listener: socket.socket, app: FastAPI, url: str) -> None:
    service = app.state.service
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(
        signal.SIGHUP, lambda: asyncio.run_coroutine_threadsafe(service.reload(), loop)
    )
    scoring = "with its probe" if service.answerer.detector else "unscored"
    logger.info("Ready: serving %s %s at %s", service.names[0], scoring, url)
    await server.serve([listener])


def warn_if_open(host: str, settings: ServerSettings) -> None:
    if settings.api_key is None and not ipaddress.ip_address(host).is_loopback:
        logger.warning("Anyone who can reach %s can use this server. Set --api-key.", host)


@contextmanager
def _explained(settings: ServerSettings) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or "that is no host name"
        raise UserError(
            f"Cannot listen on {settings.host}, port {settings.port}: {reason.lower()}. "
            "Choose another --port or --host."
        ) from error
