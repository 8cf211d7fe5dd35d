/* A CUDA runtime that keeps the books and computes nothing. Under it the real CUDA provider
   places, runs and captures graphs on a machine with no GPU. Calls not defined here return 0. */
#include <stdlib.h>
#include <string.h>

enum { SUCCESS, ILLEGAL_IN_CAPTURE = 900, HEADER = 256, PINNED = 1 };

long allocations, device_bytes, pinned_bytes, synchronisations, captures, replays, kernels;
long streams, illegal_in_capture;

static int capturing;
static void *pinned_blocks[4096];
static int pinned_count;

static int refused_in_capture(void) {
  illegal_in_capture += capturing;
  return capturing ? ILLEGAL_IN_CAPTURE : SUCCESS;
}

static int allocate(void **address, size_t size, long *total) {
  char *block = calloc(1, size + 2 * HEADER);
  char *start = (char *)(((size_t)block + HEADER + 15) & ~(size_t)(HEADER - 1));
  ((size_t *)start)[-1] = size;
  ((void **)start)[-2] = block;
  *address = start;
  *total += size;
  allocations++;
  return refused_in_capture();
}

static int release(void *address, long *total) {
  if (!address) return SUCCESS;
  *total -= ((size_t *)address)[-1];
  free(((void **)address)[-2]);
  return refused_in_capture();
}

int cudaMalloc(void **address, size_t size) { return allocate(address, size, &device_bytes); }
int cudaFree(void *address) { return release(address, &device_bytes); }
int cudaFreeHost(void *address) { return release(address, &pinned_bytes); }
int cudaMallocHost(void **address, size_t size) { return allocate(address, size, &pinned_bytes); }

int cudaHostAlloc(void **address, size_t size) {
  int code = cudaMallocHost(address, size);
  pinned_blocks[pinned_count++] = *address;
  return code;
}

int cudaPointerGetAttributes(int *attributes, void *address) {
  attributes[0] = 0;
  for (int i = 0; i < pinned_count; i++)
    if (pinned_blocks[i] == address) attributes[0] = PINNED;
  return SUCCESS;
}

int cudaMemcpyAsync(void *to, void *from, size_t size) { return memcpy(to, from, size), SUCCESS; }
int cudaStreamSynchronize(void) { return synchronisations++, refused_in_capture(); }
int cudaDeviceSynchronize(void) { return cudaStreamSynchronize(); }
int cudaMemcpy(void *to, void *from, size_t size) {
  return cudaMemcpyAsync(to, from, size), cudaStreamSynchronize();
}

int cudaStreamCreateWithFlags(long *stream) { return *stream = 4096 + ++streams, SUCCESS; }
int cudaStreamDestroy(void) { return streams--, SUCCESS; }
int cudaStreamBeginCapture(void) { return capturing = 1, SUCCESS; }
int cudaStreamIsCapturing(void *stream, int *status) { return *status = capturing, SUCCESS; }
int cudaStreamEndCapture(void *stream, long *graph) {
  return capturing = 0, *graph = ++captures, SUCCESS;
}
int cudaGraphInstantiate(long *executable, long graph) { return *executable = graph, SUCCESS; }
int cudaGraphLaunch(void) { return replays++, SUCCESS; }
int __cudaLaunchKernel(void) { return kernels++, SUCCESS; }

int cudaDriverGetVersion(int *version) { return *version = 13000, SUCCESS; }
int cudaGetDeviceCount(int *count) { return *count = 1, SUCCESS; }
int cudaGetDevice(int *device) { return *device = 0, SUCCESS; }
const char *cudaGetErrorString(void) { return "refused by the null driver"; }

/* The start of CUDA 13's cudaDeviceProp. Kernels size their launches from it. */
struct properties {
  char name[256], identity[32];
  size_t memory, shared_memory;
  int registers, warp;
  size_t pitch;
  int threads, block[3], grid[3];
  size_t constant_memory;
  int major, minor;
  size_t alignments[2];
  int multiprocessors;
};

int cudaGetDeviceProperties(struct properties *properties) {
  *properties = (struct properties){
      .name = "Null GPU", .memory = 16L << 30, .shared_memory = 49152, .registers = 65536,
      .warp = 32, .threads = 1024, .block = {1024, 1024, 64}, .grid = {2147483647, 65535, 65535},
      .major = 8, .multiprocessors = 108};
  return SUCCESS;
}
