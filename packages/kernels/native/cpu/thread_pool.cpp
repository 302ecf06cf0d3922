#include "cpu/thread_pool.h"

#include <chrono>

namespace slipstream::cpu {
namespace {

// A waiting thread spins, then offers its core to whoever else wants it (Node's event loop, often), then sleeps.
constexpr auto kSpinTime = std::chrono::microseconds(5);
constexpr auto kYieldTime = std::chrono::microseconds(1000);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

constexpr int kNoTask = -1;

bool isEmpty(uint64_t bounds) { return uint32_t(bounds) >= bounds >> 32; }

int claim(std::atomic<uint64_t>& range, bool fromFront) {
  for (uint64_t bounds = range.load(std::memory_order_relaxed); !isEmpty(bounds);) {
    if (range.compare_exchange_weak(bounds, fromFront ? bounds + 1 : bounds - (1ull << 32))) {
      return int(fromFront ? uint32_t(bounds) : (bounds >> 32) - 1);
    }
  }
  return kNoTask;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : ranges_(threads), progress_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) threads_.emplace_back(&ThreadPool::serve, this, thread);
  } catch (...) {
    stop();
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  wake(workers_);
  for (std::thread& thread : threads_) thread.join();
}

void ThreadPool::expect(const std::byte* data, int count, size_t taskBytes) {
  for (int thread = 0; thread < threads(); ++thread) {
    ranges_[thread].expected.store(data + homeStart(count, thread) * taskBytes, std::memory_order_relaxed);
  }
}

bool ThreadPool::prefetchMore(int thread) {
  constexpr size_t kMaxBytes = 128 << 10, kStepBytes = 512;
  Progress& progress = progress_[thread];
  const std::byte* start = ranges_[thread].expected.load(std::memory_order_relaxed);
  if (start != progress.start) progress = {start, 0};
  if (!start || progress.bytes >= kMaxBytes) return false;
  for (size_t i = 0; i < kStepBytes; i += kCacheLineBytes) __builtin_prefetch(start + progress.bytes + i, 0, 2);
  progress.bytes += kStepBytes;
  return true;
}

template <typename Ready>
void ThreadPool::await(int thread, Waiters& waiters, const Ready& ready) {
  using Clock = std::chrono::steady_clock;
  while (!ready() && prefetchMore(thread)) continue;
  if (ready()) return;
  const Clock::time_point start = Clock::now();
  for (Clock::duration waited{}; waited < kYieldTime; waited = Clock::now() - start) {
    if (ready()) return;
    waited < kSpinTime ? relax() : std::this_thread::yield();
  }
  std::unique_lock lock(mutex_);
  ++waiters.sleeping;
  waiters.changed.wait(lock, ready);
  --waiters.sleeping;
}

void ThreadPool::wake(Waiters& waiters) {
  if (waiters.sleeping == 0) return;
  mutex_.lock();  // a thread that has counted itself is now either waiting or gone
  mutex_.unlock();
  waiters.changed.notify_all();
}

void ThreadPool::run(int count, const void* body, Call call) {
  if (count <= 1 || threads() == 1) {
    for (int task = 0; task < count; ++task) call(body, task, 0);
    return;
  }
  unfinished_.store(count, std::memory_order_relaxed);
  for (int thread = threads() - 1; thread >= 0; --thread) {
    Range& range = ranges_[thread];
    range.body = body;
    range.call = call;
    const uint64_t bounds = uint64_t(homeStart(count, thread + 1)) << 32 | uint32_t(homeStart(count, thread));
    range.bounds.store(bounds, std::memory_order_release);
  }
  std::atomic_thread_fence(std::memory_order_seq_cst);  // a thread that is falling asleep sees the tasks, or is counted
  wake(workers_);
  work(0);
  await(0, caller_, [&] { return unfinished_ == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::serve(int thread) {
  while (!stopping_) {
    await(thread, workers_, [&] { return !isEmpty(ranges_[thread].bounds) || stopping_; });
    work(thread);
  }
}

void ThreadPool::work(int thread) {
  int done = 0;
  for (int offset = 0; offset < threads(); ++offset) {
    Range& range = ranges_[(thread + offset) % threads()];
    for (int task; (task = claim(range.bounds, offset == 0)) != kNoTask; ++done) {
      try {
        range.call(range.body, task, thread);
      } catch (...) {
        const std::lock_guard lock(mutex_);
        failure_ = std::current_exception();
      }
    }
  }
  if (done > 0 && (unfinished_ -= done) == 0) wake(caller_);
}

}  // namespace slipstream::cpu
