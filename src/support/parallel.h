// Threads and interrupts. Threads live only as long as one Runtime, that is one call from R,
// so a forked process never inherits a pool whose threads are gone.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>

#include "support/types.h"

namespace woodbury {

struct RuntimeOptions {
  int threads = 1;
  // The widest vectors to use, in doubles: 2, 4 or 8.
  int most_lanes = 8;
  // Called now and then on the calling thread; it throws to stop the work.
  void (*check_interrupt)() = nullptr;
  // Called on the calling thread at each step of a search, if it is set.
  std::function<void(double share)> show_progress;
};

class Team;

// All core functions must run within the lifetime of one of these.
class Runtime {
 public:
  explicit Runtime(const RuntimeOptions& options);
  ~Runtime();
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

 private:
  std::unique_ptr<Team> team_;
  Team* outer_;
  bool was_inside_;
};

int most_lanes();

// Threads that a parallel_for started here would use: 1 inside another parallel_for.
int available_threads();

// Working memory of the calling thread, valid until it asks again.
double* thread_scratch(Index size);

// Throws if the user has interrupted or another worker has failed. Cheap.
void poll();

// A search does not know how many steps it needs, so each step claims a share of what is left.
void report_progress(double share);

// Runs task(0), ..., task(count - 1) and rethrows the first exception once all workers are idle.
void parallel_for(Index count, const std::function<void(Index)>& task);

// Runs body(start, size) over [0, count) in blocks.
template <typename Body>
void parallel_blocks(Index count, Index block, const Body& body) {
  parallel_for(block_count(count, block),
               [&](Index task) { body(task * block, std::min(block, count - task * block)); });
}

// Cuts [0, count) into parts of at least `grain` items and returns body(begin, end) for each, in
// order. The cuts depend on sizes alone, so sums do not depend on the number of threads.
template <typename Body>
auto parallel_parts(Index count, Index grain, const Body& body, Index most_parts = 16) {
  Index parts = std::clamp<Index>(count / std::max<Index>(grain, 1), 1, most_parts);
  if (parts > 1) parts -= parts % 2;
  std::vector<decltype(body(Index{}, Index{}))> results(parts);
  parallel_for(parts, [&](Index part) {
    results[part] = body(count * part / parts, count * (part + 1) / parts);
  });
  return results;
}

// The sum of parallel_parts(), for results that have +=.
template <typename Body>
auto parallel_sum(Index count, Index grain, const Body& body, Index most_parts = 16) {
  auto results = parallel_parts(count, grain, body, most_parts);
  for (Index part = 1; part < length(results); ++part) results[0] += results[part];
  return std::move(results[0]);
}

}  // namespace woodbury
