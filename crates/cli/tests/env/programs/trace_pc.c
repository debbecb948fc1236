/* The callback that a program built with -fsanitize-coverage=trace-pc has to bring. */
static volatile long blocks;

void __sanitizer_cov_trace_pc(void)
{
    blocks++;
}
