#pragma once

namespace pf::cuda {

// Makes a GPU the current one for as long as it lives.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device);
  DeviceGuard(const DeviceGuard&) = delete;
  ~DeviceGuard();

 private:
  int previous_ = -1;
};

}  // namespace pf::cuda
