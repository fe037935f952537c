def busiest(times, width):
    """The most events in any span from `start` up to, but not including, `start + width`."""
    best = 0
    for start in times:
        count = 0
        for time in times:
            if start <= time < start + width:
                count += 1
        best = max(best, count)
    return best
