"""The part `rates`: tokens a second at the workloads of `hairpin bench`, for every side."""

from collections.abc import Iterator
from statistics import median

from bench.peers import shapes, sides
from bench.peers.job import BUILD, Job, note, run
from bench.peers.results import Record, Results, print_table, ratios, with_spread
from bench.peers.work import Workload

WORKLOADS = [
    *("prefill", "decode_1", "decode_16", "decode_64", "lora_step", "full_step"),
    *("prefill:4096", "lora_step:4096", "decode_1:int8", "decode_16:int8"),
]


def batches(workloads: list[Workload]) -> Iterator[list[Workload]]:
    """Those that one run of `hairpin bench` can take."""
    for key in dict.fromkeys((each.tokens, each.bits) for each in workloads):
        yield [each for each in workloads if (each.tokens, each.bits) == key]


def run_hairpin(job: Job, model: Record, workloads: list[Workload], *words: str) -> Record:
    options, bits = job.options, workloads[0].bits
    return run(
        [
            *(BUILD / "hairpin", "bench", model["source"], "--json", *words),
            *("--workloads", ",".join(each.kind for each in workloads)),
            *("--tokens", workloads[0].tokens, f"threads={options.threads or 0}", *options.keys),
            *([f"precision=int{bits}"] if bits < 16 else []),
        ]
    )


def measure_batch(
    job: Job, model: Record, batch: list[Workload], peers: list[sides.Peer], index: int
) -> None:
    """hairpin goes first, and each peer then gets as many tries as it took."""

    def add(workload: Workload, side: str, rate: float, **values: object) -> None:
        place = {"model": model["title"], "workload": workload.name, "side": side}
        job.results.add("rates", round=index, **place, rate=rate, **values)
        note(f"round {index + 1}: {', '.join(place.values())}: {rate:.1f} tokens/s")

    limits = f"--tries={job.options.tries}", f"--seconds={job.options.seconds}"
    ours = run_hairpin(job, model, batch, *limits)
    threads, machine = ours["threads"], {key: ours[key] for key in ("kernels", "peak_gflops")}
    for workload in batch:
        rate, tries = ours["tokens_per_second"][workload.kind], ours["tries"][workload.kind]
        add(workload, "hairpin", rate, tries=tries, threads=threads, **machine)
    for workload in batch:
        sizes = ours["work"] | {"tries": ours["tries"][workload.kind]}
        for peer in (each for each in peers if each.takes(workload)):
            if index == 0:
                setting = peer.probe(model, workload, threads, sizes["lora_rank"])
            else:
                setting = select(job.results, model["title"], workload.name, peer.name)[0][
                    "setting"
                ]
            theirs = peer.measure(model, workload, threads=threads, sizes=sizes, setting=setting)
            add(workload, peer.name, setting=setting, **theirs)


def measure_model(job: Job, model: Record, peers: list[sides.Peer]) -> None:
    workloads = job.options.workloads
    if job.options.prepare:
        for peer in peers:
            for workload in filter(peer.takes, workloads):
                peer.list_settings(model, workload)
        return
    for index in range(job.options.rounds):
        for batch in batches(workloads):
            measure_batch(job, model, batch, peers, index)


def measure(job: Job) -> None:
    """PyTorch takes seconds to import, so its process serves every model."""
    names = job.options.peers
    with sides.open_peers(job, ["PyTorch"]) as [pytorch]:
        for shape in job.options.shapes:
            model = shapes.open_model(shape, job.options.cache, pytorch.worker)
            with sides.open_peers(job, [name for name in names if name != "PyTorch"]) as others:
                measure_model(job, model, [pytorch, *others] if "PyTorch" in names else others)


# ---- The report ----


def select(results: Results, model: str, workload: str, side: str) -> list[Record]:
    return results.select("rates", model=model, workload=workload, side=side)


def rates_of(rounds: list[Record]) -> list[float]:
    return [record["rate"] for record in rounds]


def table_row(results: Results, model: str, workload: str, peers: list[str]) -> list[str]:
    ours = rates_of(select(results, model, workload, "hairpin"))
    theirs = [select(results, model, workload, peer) for peer in peers]
    cells = [f"{rs[0]['setting']} {with_spread(rates_of(rs), 1)}" if rs else "-" for rs in theirs]
    fastest = max((rates_of(rounds) for rounds in theirs if rounds), key=median, default=[])
    return [workload, with_spread(ours, 1), *cells, with_spread(ratios(ours, fastest), 2)]


def report(results: Results) -> None:
    ours = results.select("rates", side="hairpin")
    n_rounds = 1 + max(record["round"] for record in ours)
    print(f"Rates in tokens/s, median (range), threads: {ours[0]['threads']}, rounds: {n_rounds}")
    peak = with_spread([record["peak_gflops"] for record in ours])
    print(f"hairpin: {ours[0]['kernels']} kernels, peak {peak} GFLOP/s")
    peers = [peer for peer in sides.PEERS if results.select("rates", side=peer)]
    for peer in peers:
        print(f"{peer}: {results.select('rates', side=peer)[0]['build']}")
    for model in dict.fromkeys(record["model"] for record in ours):
        workloads = dict.fromkeys(r["workload"] for r in ours if r["model"] == model)
        rows = [table_row(results, model, workload, peers) for workload in workloads]
        print()
        print_table([[model, "hairpin", *peers, "over the fastest"], *rows])
