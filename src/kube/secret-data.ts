import type { Labels } from '../api/kubernetes.ts';

function recoded(data: Labels, from: BufferEncoding, to: BufferEncoding): Labels {
  return Object.fromEntries(
    Object.entries(data).map(([key, value]) => [key, Buffer.from(value, from).toString(to)]),
  );
}

export const decoded = (data: Labels = {}): Labels => recoded(data, 'base64', 'utf8');
export const encoded = (data: Labels): Labels => recoded(data, 'utf8', 'base64');
