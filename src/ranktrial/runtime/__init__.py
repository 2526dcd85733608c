"""What any stage may need: the cache, retries, threads, atomic writes, the home folder and progress reports."""
