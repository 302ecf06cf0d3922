// Runs a loop's tasks on several threads, the caller among them.
//
// Each thread has a home range of consecutive tasks, so that it reads memory in one stream, and then claims what is
// left of the others'. A loop ends when its tasks are done, not when every thread has arrived: a thread that has lost
// its core, or is still waking, delays nothing but a task that it had already begun.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "cpu/pages.h"

namespace slipstream::cpu {

class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return int(ranges_.size()); }

  // The first task of a thread's home range, in a loop of `count`.
  static int homeStart(int count, int thread, int threads) {
    return int(divideUp<int64_t>(int64_t(count) * thread, threads));
  }
  int homeStart(int count, int thread) const { return homeStart(count, thread, threads()); }

  // Names the memory of a coming loop, `taskBytes` for each of its tasks. Until then a thread that has to wait
  // prefetches the start of its home range, so that memory is kept busy through barriers and the short serial work
  // between loops.
  void expect(const std::byte* data, int count, size_t taskBytes);

  // Calls body(task, thread) for each task in [0, count), and rethrows an exception if any of them threw one.
  template <typename Body>
  void forEach(int count, const Body& body) {
    run(count, &body, [](const void* body, int task, int thread) { (*static_cast<const Body*>(body))(task, thread); });
  }

 private:
  using Call = void (*)(const void* body, int task, int thread);

  // All that a thread needs to start, in the one cache line that it watches.
  struct alignas(2 * kCacheLineBytes) Range {
    // Unclaimed tasks: the next in the low half, and the end in the high half. The owner claims from the front.
    std::atomic<uint64_t> bounds{0};
    // Read only by a thread that has claimed a task, and so never while they are written.
    const void* body = nullptr;
    Call call = nullptr;
    std::atomic<const std::byte*> expected{nullptr};
  };

  // How far a thread has prefetched.
  struct alignas(2 * kCacheLineBytes) Progress {
    const std::byte* start = nullptr;
    size_t bytes = 0;
  };

  // Where threads sleep once spinning has stopped paying.
  struct Waiters {
    std::atomic<int> sleeping{0};
    std::condition_variable changed;
  };

  void run(int count, const void* body, Call call);
  void serve(int thread);
  void work(int thread);
  void stop();
  template <typename Ready>
  void await(int thread, Waiters& waiters, const Ready& ready);
  bool prefetchMore(int thread);
  void wake(Waiters& waiters);

  std::vector<Range> ranges_;
  std::vector<Progress> progress_;
  std::atomic<bool> stopping_{false};
  alignas(2 * kCacheLineBytes) std::atomic<int> unfinished_{0};
  alignas(2 * kCacheLineBytes) Waiters workers_;
  Waiters caller_;
  std::mutex mutex_;
  std::exception_ptr failure_;
  std::vector<std::thread> threads_;
};

}  // namespace slipstream::cpu
