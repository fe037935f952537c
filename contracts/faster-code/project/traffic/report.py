from traffic.windows import busiest


def report(lines):
    """Sum up log lines of the form `SECONDS PATH`, which may come in any order."""
    times = [int(line.split()[0]) for line in lines]
    return {"requests": len(times), "busiest_minute": busiest(times, 60)}
