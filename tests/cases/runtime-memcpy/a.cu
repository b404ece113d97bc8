__global__ void copy(int* p) { cudaMemcpyAsync(p, p + 4, 4, cudaMemcpyDeviceToDevice); }
__global__ void relaunch(cudaGraphExec_t graph) { cudaGraphLaunch(graph, cudaStreamGraphTailLaunch); }
__constant__ int extent_is_checked_by_the_runtime[5];
