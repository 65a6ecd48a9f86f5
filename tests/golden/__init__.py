"""What real perf 7.3 printed for some small captures, and the tests that hold perfspe to it."""
