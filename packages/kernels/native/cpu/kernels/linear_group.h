// Several products that do not depend on one another, run as one: a single loop encodes all of their rows, and a single
// loop multiplies all of their panels. A thread so streams whole matrices, with no barrier between small ones.
#pragma once

template <typename Format>
class LinearGroup {
 public:
  LinearGroup(std::span<const LinearCall> calls, Workspace& workspace) : pool_(workspace.pool), last_(calls.back()) {
    size_t bytes = 0;
    for (const LinearCall& call : calls) bytes += Run::inputBytes(call);
    std::byte* inputs = workspace.shared.reserve<std::byte>(bytes);
    runs_.reserve(calls.size());
    for (const LinearCall& call : calls) {
      const Run& run = runs_.emplace_back(call, workspace, inputs, 1);
      inputs += Run::inputBytes(call);
      firstTiles_.push_back(firstTiles_.back() + run.tiles());
      firstTasks_.push_back(firstTasks_.back() + run.tasks());
    }
  }

  void run() const {
    pool_.forEach(firstTiles_.back(), [this](int tile, int thread) {
      const int run = runOf(firstTiles_, tile);
      runs_[run].encode(tile - firstTiles_[run], thread);
    });
    pool_.expect(last_.nextMatrix.data, last_.nextMatrix.panels, last_.nextMatrix.panelBytes);
    pool_.forEach(firstTasks_.back(), [this](int task, int) {
      const int run = runOf(firstTasks_, task);
      runs_[run].multiply(task - firstTasks_[run], 0);
    });
  }

 private:
  using Run = LinearRun<Format>;

  static int runOf(const std::vector<int>& firsts, int index) {
    return int(std::ranges::upper_bound(firsts, index) - firsts.begin()) - 1;
  }

  ThreadPool& pool_;
  const LinearCall& last_;
  std::vector<Run> runs_;
  std::vector<int> firstTiles_ = {0}, firstTasks_ = {0};
};
