#include "cuda/row_plan.h"

#include "core/portable.h"

namespace pf::cuda {
namespace {

constexpr int kSegmentThreads = 128;

// Doubles have only the kernels for ragged rows with the most packs.
bool holds_doubles(const RowLimits& limits) { return limits.pack * sizeof(double) == kVectorBytes; }

int most_threads(const RowLimits& limits, int packs) {
  return std::min(limits.room, limits.max_threads(packs));
}

void use_segments(RowPlan& plan, int segments) {
  plan.segments = segments;
  plan.threads = round_up(ceil_div(plan.row_packs, int64_t{segments} * plan.packs), kWarp);
}

void cut_into_segments(Context& context, const RowLimits& limits, RowPlan& plan) {
  plan.packs = max_packs(plan.is_ragged);
  const auto segments_of = [&](int threads) {
    return ceil_div(plan.row_packs, threads * plan.packs);
  };
  const int64_t fewest = segments_of(most_threads(limits, plan.packs));
  if (device_of(context).runs_hopper_code() && fewest <= kMaxCluster) {
    plan.exchange = Exchange::Cluster;
    return use_segments(plan, fewest);
  }
  plan.exchange = Exchange::Publish;
  use_segments(plan, grid_size(segments_of(std::min(limits.room, kSegmentThreads))));
  plan.published = context.scratch<Pair<double>>(plan.rows * plan.segments);
}

// A multiple of this count of teams keeps a thread with its columns from row to row.
int64_t team_step(const RowPlan& plan) { return plan.period / std::gcd(plan.period, plan.groups); }

// The group with the least idle room among those with enough threads. Few rows need more.
void choose_group(Context& context, const RowLimits& limits, RowPlan& plan) {
  // The ends of a ragged row are costly, and short rows then gain from more threads.
  constexpr int kRaggedThreads = 8;
  const int64_t wanted = std::max<int64_t>({limits.wanted_threads, plan.is_ragged * kRaggedThreads,
                                            device_of(context).multiprocessors * 256 / plan.rows});
  const int most = max_packs(plan.is_ragged), fewest = holds_doubles(limits) ? most : 1;
  constexpr int kRowCost = 1;  // what a thread spends on a row besides its packs, in packs
  for (int packs = most; packs >= fewest; --packs) {
    const int threads = threads_for_row(ceil_div(plan.row_packs, packs));
    if (threads > most_threads(limits, packs)) continue;
    const bool cheaper = threads * (packs + kRowCost) < plan.threads * (plan.packs + kRowCost);
    if (plan.threads < wanted || cheaper) plan.threads = threads, plan.packs = packs;
  }
}

}  // namespace

RowPlan plan_rows(Context& context, const RowLimits& limits, int64_t rows, int64_t width) {
  RowPlan plan{rows, width, static_cast<int>(limits.pack / std::gcd<int64_t>(width, limits.pack))};
  plan.row_packs = ceil_div(width + limits.pack - limits.pack / plan.period, limits.pack);
  plan.is_ragged = plan.period > 1 || !limits.are_inputs_aligned || holds_doubles(limits);
  plan.groups = plan.segments = 1;
  if (const int packs = max_packs(plan.is_ragged);
      plan.row_packs > most_threads(limits, packs) * packs) {
    cut_into_segments(context, limits, plan);
  } else {
    choose_group(context, limits, plan);
    const int64_t share = ceil_div(rows, device_of(context).multiprocessors);
    const int64_t groups = std::clamp<int64_t>(
        std::min(limits.block_threads, most_threads(limits, plan.packs)) / plan.threads, 1, share);
    plan.groups = round_up(groups, ceil_div(kWarp, plan.threads));
  }
  plan.stride = std::min(plan.threads, kWarp) * limits.pack;
  plan.teams = ceil_div(rows, plan.groups);
  return plan;
}

void choose_teams(Context& context, const void* kernel, RowPlan& plan) {
  constexpr int kMostWaves = 4;
  constexpr int kSetUp = 3;  // what a team spends besides its rows, in rows
  const int64_t most = plan.teams, step = team_step(plan);
  const int last_size = plan.exchange == Exchange::Cluster ? kMaxCluster : plan.segments;
  int64_t least = INT64_MAX;
  for (RowPlan other = plan; other.segments <= last_size; use_segments(other, other.segments + 1)) {
    const int64_t resident = resident_clusters(context, kernel, other.launch()),
                  parts = plan.exchange == Exchange::Publish ? plan.segments : 1;
    for (int waves = 1; waves <= kMostWaves && resident > 0; ++waves) {
      other.teams = std::min(most, std::max(step, waves * resident / parts / step * step));
      const int64_t time =
          ceil_div(other.teams * parts, resident) * (ceil_div(most, other.teams) + kSetUp);
      if (time < least) least = time, plan = other;
    }
  }
}

void spare_column_sums(RowPlan& plan) {
  constexpr int64_t kWorthASecondRow = 1 << 18;  // values in all
  if (plan.teams * plan.groups >= plan.rows && plan.rows * plan.width >= kWorthASecondRow)
    plan.teams = std::min(plan.teams, round_up(ceil_div(plan.teams, 2), team_step(plan)));
}

}  // namespace pf::cuda
