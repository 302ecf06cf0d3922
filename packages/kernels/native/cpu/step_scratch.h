// The working memory of the largest step.
#pragma once

#include <algorithm>

#include "cpu/experts.h"

namespace slipstream::cpu {

inline size_t stepScratchBytes(const Program& program, int maxStepTokens) {
  size_t floatsPerRow = 0;
  for (const int width : program.bufferWidths) floatsPerRow += strideFor(width);
  // A linear's input has a rounded copy, which is at most as large as its buffer.
  floatsPerRow += strideFor(std::ranges::max(program.bufferWidths));
  return maxStepTokens * floatsPerRow * sizeof(float) + ExpertMixer::scratchBytes(program, maxStepTokens);
}

}  // namespace slipstream::cpu
