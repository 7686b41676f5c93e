"""How far does an incomplete model shift my cosmological parameters?"""
