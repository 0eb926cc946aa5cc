"""Side-by-side measurements of livectr and its peers. Run each as `python -m benchmarks.NAME`."""
