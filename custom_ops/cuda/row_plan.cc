#include "cuda/row_plan.h"

#include "core/portable.h"

namespace pf::cuda {
namespace {

constexpr int kSegmentThreads = 128;

int group_size(int64_t threads) {
  return threads <= kWarp ? next_power_of_two(threads) : round_up(threads, kWarp);
}

int most_threads(const RowLimits& limits, int packs) {
  return std::min(limits.room, limits.max_threads(packs));
}

void cut_into_segments(Context& context, const RowLimits& limits, int64_t row_packs,
                       RowPlan& plan) {
  const auto segments_of = [&](int threads) {
    return ceil_div(row_packs, threads * limits.max_packs);
  };
  const bool clustered = device_of(context).runs_hopper_code() &&
                         segments_of(most_threads(limits, limits.max_packs)) <= kMaxCluster;
  const int64_t segments = segments_of(std::min(limits.room, kSegmentThreads));
  plan.segments =
      clustered ? std::min<int64_t>(kMaxCluster, next_power_of_two(segments)) : grid_size(segments);
  plan.exchange = clustered ? Exchange::Cluster : Exchange::Publish;
  if (!clustered) plan.published = context.scratch<Pair<double>>(plan.rows * plan.segments);
  plan.packs = limits.max_packs;
  plan.threads = round_up(ceil_div(row_packs, int64_t{plan.segments} * plan.packs), kWarp);
}

// The group with the least idle room among those with enough threads. Few rows need more.
void choose_group(Context& context, const RowLimits& limits, int64_t row_packs, RowPlan& plan) {
  const int64_t wanted = std::max<int64_t>(limits.wanted_threads,
                                           device_of(context).multiprocessors * 256 / plan.rows);
  constexpr int kRowCost = 1;  // what a thread spends on a row besides its packs, in packs
  for (int packs = limits.max_packs; packs >= limits.min_packs; --packs) {
    const int threads = group_size(ceil_div(row_packs, packs));
    if (threads > most_threads(limits, packs)) continue;
    const bool cheaper = threads * (packs + kRowCost) < plan.threads * (plan.packs + kRowCost);
    if (plan.threads < wanted || cheaper) plan.threads = threads, plan.packs = packs;
  }
}

}  // namespace

RowPlan plan_rows(Context& context, const RowLimits& limits, int64_t rows, int64_t width) {
  RowPlan plan{rows, width, static_cast<int>(limits.pack / std::gcd<int64_t>(width, limits.pack))};
  const int64_t row_packs = ceil_div(width + limits.pack - limits.pack / plan.period, limits.pack);
  plan.groups = plan.segments = 1;
  if (row_packs > most_threads(limits, limits.max_packs) * limits.max_packs) {
    cut_into_segments(context, limits, row_packs, plan);
  } else {
    choose_group(context, limits, row_packs, plan);
    const int64_t share = ceil_div(rows, device_of(context).multiprocessors);
    const int64_t groups = std::clamp<int64_t>(
        std::min(limits.block_threads, most_threads(limits, plan.packs)) / plan.threads, 1, share);
    plan.groups = round_up(groups, ceil_div(kWarp, plan.threads));
  }
  plan.stride = std::min(plan.threads, kWarp) * limits.pack;
  plan.teams = ceil_div(rows, plan.groups);
  return plan;
}

void keep_resident_teams(Context& context, const void* kernel, int shared_bytes, RowPlan& plan) {
  int64_t resident = resident_clusters(context, kernel, plan.launch(shared_bytes));
  if (plan.exchange == Exchange::Publish) resident /= plan.segments;
  const int step = plan.period / std::gcd(plan.period, plan.groups);
  plan.teams = std::min(plan.teams, std::max<int64_t>(step, resident / step * step));
}

}  // namespace pf::cuda
