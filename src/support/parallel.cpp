#include "support/parallel.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace woodbury {
namespace {

using Clock = std::chrono::steady_clock;
constexpr auto kPollInterval = std::chrono::milliseconds(50);
// Waking a sleeping thread costs more than the gap between most parallel steps.
constexpr auto kSpinTime = std::chrono::microseconds(500);

struct Cancelled {};

thread_local Team* current_team = nullptr;
thread_local int worker_number = 0;
thread_local bool inside_task = false;
// Inner loops ask for it, and a shared library reaches a thread's own variables by a call.
int current_lanes = RuntimeOptions().most_lanes;

// Far-apart points give subnormal covariances, which many x86 processors handle 100 times slower.
#ifdef __SSE2__
unsigned int flush_subnormals() {
  const unsigned int before = _mm_getcsr();
  _mm_setcsr(before | _MM_FLUSH_ZERO_ON);
  return before;
}
void restore_arithmetic(unsigned int before) { _mm_setcsr(before); }
#else
unsigned int flush_subnormals() { return 0; }
void restore_arithmetic(unsigned int /*before*/) {}
#endif

// Code that is called back gets the arithmetic that it had before, and may throw.
class CallerArithmetic {
 public:
  explicit CallerArithmetic(unsigned int theirs) { restore_arithmetic(theirs); }
  ~CallerArithmetic() { flush_subnormals(); }
  CallerArithmetic(const CallerArithmetic&) = delete;
  CallerArithmetic& operator=(const CallerArithmetic&) = delete;
};

}  // namespace

class Team {
 public:
  explicit Team(const RuntimeOptions& options) : options_(options), scratch_(options.threads) {}
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

  ~Team() {
    stopping_ = true;
    announce();
    for (std::thread& worker : workers_) worker.join();
    restore_arithmetic(arithmetic_);
  }

  const RuntimeOptions& options() const { return options_; }

  double* scratch(Index size) {
    Vector& buffer = scratch_[worker_number];
    if (buffer.size() < size) buffer = Vector(size);
    return buffer.data();
  }

  void poll() {
    if (failed_) throw Cancelled();
    if (worker_number != 0 || options_.check_interrupt == nullptr) return;
    const Clock::time_point now = Clock::now();
    if (now - last_poll_ < kPollInterval) return;
    last_poll_ = now;
    const CallerArithmetic theirs(arithmetic_);
    options_.check_interrupt();
  }

  void show_progress(double share) const {
    if (!options_.show_progress || inside_task) return;
    const CallerArithmetic theirs(arithmetic_);
    options_.show_progress(share);
  }

  void run(Index count, const std::function<void(Index)>& task) {
    hire(std::min<Index>(count, options_.threads) - 1);
    task_ = &task;
    count_ = count;
    next_ = 0;
    open_ = true;
    announce();
    work();
    // On a busy machine a worker may not get a processor for milliseconds, so the round ends
    // without those that have not joined it.
    open_ = false;
    const Clock::time_point start = Clock::now();
    while (busy_ > 0) {
      guarded([this] { poll(); });
      const Clock::duration waited = Clock::now() - start;
      // Yielding at once would hand a whole time slice to another program.
      if (waited < kSpinTime) continue;
      if (waited < 10 * kSpinTime) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(kSpinTime);
      }
    }
    if (failed_.exchange(false)) std::rethrow_exception(error_);
  }

 private:
  void hire(Index wanted) {
    try {
      while (length(workers_) < wanted) {
        workers_.emplace_back(&Team::serve, this, static_cast<int>(workers_.size()) + 1,
                              round_.load());
      }
    } catch (const std::system_error&) {
      // The system has no more threads to give; those already hired do the work.
    }
  }

  void announce() {
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      ++round_;
    }
    wake_.notify_all();
  }

  void serve(int number, Index seen) {
    flush_subnormals();
    current_team = this;
    worker_number = number;
    for (;;) {
      const Clock::time_point start = Clock::now();
      while (round_ == seen && Clock::now() - start < kSpinTime) std::this_thread::yield();
      if (round_ == seen) {
        std::unique_lock<std::mutex> lock(mutex_);
        wake_.wait(lock, [&] { return round_ != seen; });
      }
      seen = round_;
      if (stopping_) return;
      ++busy_;
      if (open_) work();
      --busy_;
    }
  }

  void work() {
    inside_task = true;
    guarded([this] {
      for (Index task = next_++; task < count_; task = next_++) {
        poll();
        (*task_)(task);
      }
    });
    inside_task = false;
  }

  template <typename Action>
  void guarded(const Action& action) {
    try {
      action();
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  RuntimeOptions options_;
  std::vector<Vector> scratch_;
  std::vector<std::thread> workers_;
  std::mutex mutex_;
  std::condition_variable wake_;
  const std::function<void(Index)>* task_ = nullptr;
  Index count_ = 0;
  std::atomic<Index> next_{0};
  std::atomic<Index> busy_{0};
  std::atomic<Index> round_{0};
  std::atomic<bool> open_{false};
  std::atomic<bool> stopping_{false};
  std::atomic<bool> failed_{false};
  std::exception_ptr error_;
  Clock::time_point last_poll_ = Clock::now();
  unsigned int arithmetic_ = flush_subnormals();
};

// A handler for an interrupt runs in the middle of a task, and may call the core again.
Runtime::Runtime(const RuntimeOptions& options) : outer_(current_team), was_inside_(inside_task) {
  require(options.threads >= 1, "the number of threads must be at least 1");
  team_ = std::make_unique<Team>(options);
  current_team = team_.get();
  current_lanes = options.most_lanes;
  inside_task = false;
}

Runtime::~Runtime() {
  team_.reset();
  current_team = outer_;
  if (outer_ != nullptr) current_lanes = outer_->options().most_lanes;
  inside_task = was_inside_;
}

int most_lanes() { return current_lanes; }

int available_threads() { return inside_task ? 1 : current_team->options().threads; }

double* thread_scratch(Index size) { return current_team->scratch(size); }

void poll() { current_team->poll(); }

void report_progress(double share) { current_team->show_progress(share); }

void parallel_for(Index count, const std::function<void(Index)>& task) {
  if (count > 1 && available_threads() > 1) {
    current_team->run(count, task);
    return;
  }
  for (Index number = 0; number < count; ++number) {
    poll();
    task(number);
  }
}

}  // namespace woodbury
