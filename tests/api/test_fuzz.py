"""A slice of `benchmarks.fuzz`."""

import logging

import fake_server
import serving

from benchmarks.fuzz import LEAVING, Tally, fuzz
from benchmarks.fuzz_cases import routes


def test_no_request_to_any_route_meets_a_fault_or_stays_in_the_engine(tmp_path, caplog):
    tally = Tally()
    with fake_server.improvising(), serving.serve(*fake_server.with_probe(tmp_path)) as server:
        found = routes(server.app.openapi(), seed=0, draws=5)
        fuzz(server.url, found, range(600), seed=0, clients=4, tally=tally)
        serving.wait_until(server.idle)
    assert tally.faults == []
    assert [each.getMessage() for each in caplog.records if each.levelno >= logging.WARNING] == []
    for route in (each for each in found if each.example):
        expected = ["200", "400", *["200 stream"] * route.streams]
        assert all(tally.outcomes[route.name, outcome] for outcome in expected), route.name
    assert set(LEAVING) <= {outcome for _, outcome in tally.outcomes}
