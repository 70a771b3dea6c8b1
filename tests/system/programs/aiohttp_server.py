"""An aiohttp server with a scope for each request. It prints its port, and stops when its input ends.

GET /N waits N % 5 milliseconds, and fails if N is 13. GET /plain answers at once. With the argument "bare", it does
not import traced.
"""

import asyncio
import socket
import sys

from aiohttp import web

if sys.argv[1:] != ["bare"]:
    import traced


async def audit(n):
    with traced.scope("audit", n=n):
        await asyncio.sleep(0)


async def handle(request):
    n = int(request.match_info["n"])
    with traced.scope("request", n=n):
        with traced.scope("query", n=n):
            await asyncio.sleep(n % 5 / 1000)
            traced.arg("answer", n)
        await asyncio.create_task(audit(n))
        if n == 13:
            raise web.HTTPInternalServerError
        return web.Response()


async def answer_bare(request):
    return web.Response(text=request.path)


async def answer_in_scope(request):
    with traced.scope("request", path=request.path):
        return web.Response(text=request.path)


async def main():
    application = web.Application()
    application.router.add_get("/plain", answer_bare if sys.argv[1:] == ["bare"] else answer_in_scope)
    application.router.add_get("/{n}", handle)
    runner = web.AppRunner(application)
    await runner.setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(runner, listener).start()
    print(listener.getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)
    await runner.cleanup()


asyncio.run(main())
