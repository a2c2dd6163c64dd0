#include "cuda/row_plan.h"

#include "core/portable.h"
#include "cuda/tune.h"

namespace pf::cuda {
namespace {

constexpr int kStaticSharedBytes = 2048;
constexpr int kMinThreads = 4;  // fewer would read part of a memory sector

int group_size(int64_t threads) {
  return threads <= kWarp ? next_power_of_two(threads) : round_up(threads, kWarp);
}

}  // namespace

RowPlan plan_rows(Context& context, const RowKernel& kernel, int64_t rows, int64_t width) {
  const Device device = device_of(context);
  // Rows of odd widths start at different offsets within a pack, which repeat after `period` rows.
  const int period = kernel.pack / std::gcd<int64_t>(width, kernel.pack);
  const int64_t row_packs = ceil_div(width + kernel.pack - kernel.pack / period, kernel.pack);

  const int max_packs = std::min(kernel.max_packs, tune("PACKS", 9));
  const int thread_bytes =
      kStages * (kernel.streams * max_packs + kernel.extra_slots) * kVectorBytes;
  const int max_threads =
      std::min(tune("MAXT", kMaxRowThreads),
               (device.shared_bytes - kStaticSharedBytes) / thread_bytes / kWarp * kWarp);

  RowPlan plan{rows, width};
  plan.segments = grid_size(ceil_div(row_packs, max_threads * max_packs));
  const bool clustered = device.hopper_code && plan.segments <= kMaxCluster;
  if (clustered) plan.segments = next_power_of_two(plan.segments);
  plan.exchange = plan.segments == 1 ? Exchange::None
                  : clustered        ? Exchange::Cluster
                                     : Exchange::Publish;

  // With few rows, more threads share each one.
  const int64_t block_packs = ceil_div(row_packs, plan.segments);
  const int64_t spread =
      std::max<int64_t>(tune("MINT", kMinThreads), device.multiprocessors * 256 / rows);
  plan.threads = std::min(max_threads, group_size(std::max(ceil_div(block_packs, max_packs),
                                                           std::min(block_packs, spread))));
  plan.packs = ceil_div(block_packs, plan.threads);
  plan.slots = kernel.streams * plan.packs + kernel.extra_slots;

  const int block = kernel.sums_columns ? max_threads : std::min(max_threads, tune("BLOCK", 128));
  const int64_t groups = std::clamp<int64_t>(ceil_div(rows, device.multiprocessors), 1,
                                             std::max(1, block / plan.threads));
  plan.groups = plan.segments > 1 ? 1 : round_up(groups, ceil_div(kWarp, plan.threads));

  // A thread keeps its columns only if it steps over whole periods.
  plan.teams = 1;
  int64_t resident = resident_clusters(context, kernel.function, plan.launch());
  if (plan.exchange == Exchange::Publish) resident /= plan.segments;
  if (!kernel.sums_columns) resident *= tune("WAVES", 1);
  const int step = period / std::gcd(period, plan.groups);
  plan.teams =
      std::min(ceil_div(rows, plan.groups), std::max<int64_t>(step, resident / step * step));
  if (plan.exchange == Exchange::Publish)
    plan.published = context.scratch<Pair<double>>(rows * plan.segments);
  return plan;
}

}  // namespace pf::cuda
