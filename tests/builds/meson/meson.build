project('separable', 'cuda')
sources = files('../../../sample/main.cu', '../../../sample/kernel.cu', '../../../sample/library.cu')
executable('program', sources, cuda_args: ['-arch=sm_90', '-rdc=true'], link_args: ['-arch=sm_90'])
