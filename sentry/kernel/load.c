#include "sentry/kernel/load.h"

#include "sentry/kernel/task.h"

struct cpu_time load_total_time(struct kernel *kernel)
{
    struct cpu_time total = {0};
    TREE_FOR_EACH (struct process, process, &kernel->ids->processes, table_link) {
        struct cpu_time time = usage_with_children(process).time;
        total.user += time.user;
        total.system += time.system;
    }
    return total;
}

static double power(double base, int64_t exponent)
{
    double result = 1;
    for (; exponent > 0; exponent /= 2) {
        result *= exponent % 2 ? base : 1;
        base *= base;
    }
    return result;
}

const double *load_averages(struct kernel *kernel)
{
    static const double window_seconds[LOAD_AVERAGES] = {60, 300, 900};
    struct load *load = &kernel->load;
    int64_t now = clock_monotonic();
    int64_t elapsed = now - load->updated;
    if (elapsed < 5 * SECOND)
        return load->averages;
    struct cpu_time total = load_total_time(kernel);
    int64_t busy = total.user + total.system;
    double recent = (double)MAX(busy - load->busy, INT64_C(0)) / (double)elapsed;
    for (size_t index = 0; index < LOAD_AVERAGES; index++) {
        double kept = power(1 - 1 / window_seconds[index], elapsed / SECOND);
        load->averages[index] = load->averages[index] * kept + recent * (1 - kept);
    }
    load->updated = now;
    load->busy = busy;
    return load->averages;
}
