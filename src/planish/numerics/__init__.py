"""Mathematics on one vector, tensor or cell, for kernels. Only this layer tells 2D from 3D by formula."""
