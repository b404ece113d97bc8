extern "C" __global__ void smooth(float*);

int main() { smooth<<<1, 32>>>(nullptr); }
