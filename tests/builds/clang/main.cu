#include "../../../sample/kernel.cu"

int main() { smooth<<<1, 32>>>(nullptr); }
