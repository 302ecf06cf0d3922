#include "cpu/thread_pool.h"

#include <chrono>

namespace slipstream::cpu {
namespace {

// Longer than the gaps within a step. After it, an idle core lets the scheduler move a preempted thread there.
constexpr auto kSpinTime = std::chrono::microseconds(100);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

constexpr int kNoTask = -1;

int claim(std::atomic<uint64_t>& range, bool fromFront) {
  uint64_t bounds = range.load(std::memory_order_relaxed);
  while (true) {
    const uint32_t next = uint32_t(bounds), end = uint32_t(bounds >> 32);
    if (next >= end) return kNoTask;
    if (range.compare_exchange_weak(bounds, fromFront ? bounds + 1 : bounds - (1ull << 32))) {
      return int(fromFront ? next : end - 1);
    }
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads) : ranges_(threads) {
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

template <typename Ready>
void ThreadPool::await(Waiters& waiters, const Ready& ready) {
  constexpr int kSpinsPerClockRead = 32;
  std::chrono::steady_clock::time_point deadline;
  for (int spins = 1; !ready(); ++spins) {
    relax();
    if (spins % kSpinsPerClockRead != 0) continue;
    const auto now = std::chrono::steady_clock::now();
    if (spins == kSpinsPerClockRead) deadline = now + kSpinTime;
    if (now < deadline) continue;
    std::unique_lock lock(mutex_);
    ++waiters.sleeping;
    waiters.changed.wait(lock, ready);
    --waiters.sleeping;
    return;
  }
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
  body_ = body;
  call_ = call;
  unfinished_.store(count, std::memory_order_relaxed);
  for (int thread = 0; thread < threads(); ++thread) {
    const uint64_t bounds = uint64_t(homeStart(count, thread + 1)) << 32 | uint32_t(homeStart(count, thread));
    ranges_[thread].bounds.store(bounds, std::memory_order_release);
  }
  ++loops_;
  wake(workers_);
  work(0);
  await(caller_, [&] { return unfinished_ == 0; });
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::serve(int thread) {
  for (uint32_t seen = 0; !stopping_;) {
    await(workers_, [&] { return loops_ != seen || stopping_; });
    seen = loops_;
    work(thread);
  }
}

void ThreadPool::work(int thread) {
  int done = 0;
  for (int offset = 0; offset < threads(); ++offset) {
    Range& range = ranges_[(thread + offset) % threads()];
    for (int task; (task = claim(range.bounds, offset == 0)) != kNoTask; ++done) {
      try {
        call_(body_, task, thread);
      } catch (...) {
        const std::lock_guard lock(mutex_);
        failure_ = std::current_exception();
      }
    }
  }
  if (done > 0 && (unfinished_ -= done) == 0) wake(caller_);
}

}  // namespace slipstream::cpu
