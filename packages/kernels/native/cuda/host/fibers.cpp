// The checked longjmp refuses to jump between stacks.
#undef _FORTIFY_SOURCE

#include "cuda/host/fibers.h"

#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <utility>

namespace slipstream::cuda::host {
namespace {

constexpr size_t kStackBytes = 64 << 10;
constexpr int kMaxWarps = 32;

struct Fiber {
  jmp_buf resume;
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  bool started = false;
  bool running = false;
};

struct Barrier {
  int arrived = 0;
  unsigned generation = 0;
};

struct Block {
  alignas(1024) uint8_t shared[kSharedBytes];
  Barrier barriers[16];
  Barrier warps[kMaxWarps];
  LaneData lanes[kMaxWarps][2][32];
};

std::mutex oneKernel;
std::deque<Fiber> fibers;
Block blocks[kMaxClusterBlocks];
Barrier clusterBarrier;
jmp_buf scheduler;
const Call* currentCall;
Fiber* current;
int rank, clusterThreads;
bool progressed;

void fiberMain() {
  for (;;) {
    currentCall->runOnHost(*currentCall);
    current->running = false;
    noteProgress();
    wait();
  }
}

// Contexts only make the stacks: switching by them would cost a system call each time.
[[gnu::noinline]] void resume(Fiber& fiber) {
  current = &fiber;
  if (_setjmp(scheduler)) return;
  if (std::exchange(fiber.started, true)) _longjmp(fiber.resume, 1);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fiber.stack.get();
  context.uc_stack.ss_size = kStackBytes;
  makecontext(&context, fiberMain, 0);
  setcontext(&context);
}

void meet(Barrier& barrier, int threads) {
  noteProgress();
  const unsigned generation = barrier.generation;
  if (++barrier.arrived == threads) barrier = {0, generation + 1};
  while (barrier.generation == generation) wait();
}

// Each warp goes as far as it can before the next starts, which brings out a missing barrier between warps.
bool runWarps(const Grid& grid, int firstBlock, int& running) {
  bool any = false;
  for (int first = 0; first < clusterThreads; first += 32) {
    rank = first / grid.threads;
    blockIdx.x = firstBlock + rank;
    do {
      progressed = false;
      for (int index = first; index < first + 32; ++index) {
        if (!fibers[index].running) continue;
        threadIdx.x = index - rank * grid.threads;
        resume(fibers[index]);
        running -= !fibers[index].running;
      }
      any |= progressed;
    } while (progressed);
  }
  return any;
}

}  // namespace

void runGrid(const Call& call, const Grid& grid) {
  const std::lock_guard lock(oneKernel);
  currentCall = &call;
  blockDim.x = grid.threads;
  gridDim.x = grid.blocks;
  clusterThreads = grid.threads * grid.clusterBlocks;
  if (int(fibers.size()) < clusterThreads) fibers.resize(clusterThreads);
  for (int block = 0; block < grid.blocks; block += grid.clusterBlocks) {
    for (int i = 0; i < grid.clusterBlocks; ++i) memset(blocks[i].shared, 0xff, grid.sharedBytes);
    for (int i = 0; i < clusterThreads; ++i) fibers[i].running = true;
    for (int running = clusterThreads; running > 0;) {
      if (runWarps(grid, block, running)) continue;
      fprintf(stderr, "A kernel is deadlocked in block %d.\n", block);
      abort();
    }
  }
}

void wait() {
  if (!_setjmp(current->resume)) _longjmp(scheduler, 1);
}

void noteProgress() { progressed = true; }
void syncWarp() { meet(blocks[rank].warps[threadIdx.x / 32], 32); }
void syncBlock(int barrier, int threads) { meet(blocks[rank].barriers[barrier], threads); }
void syncCluster() { meet(clusterBarrier, clusterThreads); }
int clusterRank() { return rank; }
uint8_t* sharedMemory(int ofRank) { return blocks[ofRank].shared; }

// Two buffers take turns, so that a fast lane's next gift does not overwrite what a slow one has yet to read.
const LaneData* exchange(const LaneData& own) {
  const int warp = threadIdx.x / 32;
  LaneData* lanes = blocks[rank].lanes[warp][blocks[rank].warps[warp].generation % 2];
  lanes[threadIdx.x % 32] = own;
  syncWarp();
  return lanes;
}

}  // namespace slipstream::cuda::host
